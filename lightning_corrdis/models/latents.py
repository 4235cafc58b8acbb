"""What a regularizer sees."""

from dataclasses import dataclass

from torch import Tensor

from lightning_corrdis.nn.gaussians import Gaussian


@dataclass(frozen=True)
class Latents:
    """What a regularizer sees: the whole global batch, in fp32, on any number of devices.

    Attributes:
        posterior: Its `mean` and `logvar` are (batch, latents). For a deterministic encoder the
            mean is its output, and the variance is nil.
        z: The code (batch, latents) that the decoder gets; in a VAE, one draw from the posterior.
        kl: The KL divergence to the prior, summed over latents and averaged over the batch; 0
            where there is no prior.
        step: The number of steps taken so far, as a scalar tensor.
        labels: The rows' labels (batch, factors), NaN where one is missing; None if the batch
            has none.
    """

    posterior: Gaussian
    z: Tensor
    kl: Tensor
    step: Tensor
    labels: Tensor | None = None
