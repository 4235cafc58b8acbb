"""The conditional VAE."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.models import inputs
from lightning_corrdis.models.two_stage import TwoStageModel
from lightning_corrdis.nn.batches import HIDDEN, ConditionalBatch
from lightning_corrdis.nn.distributions import (
    Bernoulli,
    Code,
    Diagonal,
    Family,
    FamilyName,
    Gaussian,
    LikelihoodName,
    sample_code,
)
from lightning_corrdis.nn.networks import Dense, Standardise
from lightning_corrdis.nn.ranks import share
from lightning_corrdis.streams import Stream

_VALUES_AT_ONCE = 2**22
"""Importance sampling works in pieces whose widest layer holds about this many values."""


class CVAE(TwoStageModel):
    """p(y | x) = ∫ p(y | z, x) p(z | x) dz, on top of a frozen baseline (Sohn et al., 2015).

    The baseline and the generator return a row of logits in the size of y; for a Gaussian
    likelihood, the means and then the log-variances. The other two return `hidden[-1]` features.

    Args:
        x_shape: The shape of one x. The command line takes it from the data.
        y_shape: The shape of one y. The command line takes it from the data.
        masked: Whether x is y with some values hidden; then only those count in the likelihood.
        latents: The size of z.
        hidden: The sizes of each default network's hidden layers.
        likelihood: bernoulli for y in [0, 1], or gaussian.
        posterior: The family of q(z | x, y).
        prior: The family of p(z | x).
        components: The number of a mixture's Gaussians.
        baseline: A network of x that guesses y.
        prior_network: A network of x and the baseline's guess.
        recognition: A network of x and y.
        generator: A network of z and x.
        baseline_steps: The most steps for which the baseline trains.
        importance_samples: Draws for each row in the estimate of log p(y | x).
    """

    averages_rows = True

    def __init__(
        self,
        x_shape: tuple[int, ...] = (1, 28, 28),
        y_shape: tuple[int, ...] = (1, 28, 28),
        masked: bool = False,
        latents: int = 16,
        hidden: tuple[int, ...] = (256, 256),
        likelihood: LikelihoodName = "bernoulli",
        posterior: FamilyName = "gaussian",
        prior: FamilyName = "gaussian",
        components: int = 5,
        baseline: nn.Module | None = None,
        prior_network: nn.Module | None = None,
        recognition: nn.Module | None = None,
        generator: nn.Module | None = None,
        baseline_steps: int = 10_000,
        importance_samples: int = 500,
        **kwargs: Any,
    ) -> None:
        super().__init__(baseline_steps, **kwargs)
        self.x_shape, self.y_shape, self.masked = tuple(x_shape), tuple(y_shape), masked
        self.latents = inputs.in_range("latents", latents, 1, inputs.MOST_LATENTS)
        self.components = inputs.in_range("components", components, 1)
        self.importance_samples = inputs.in_range("importance_samples", importance_samples, 1)
        self.likelihood = inputs.one_of("likelihood", likelihood, LikelihoodName)
        inputs.one_of("prior", prior, FamilyName)
        inputs.one_of("posterior", posterior, FamilyName)
        inputs.in_range("the smallest size in hidden", min(hidden, default=0), 1)
        x_size, y_size = math.prod(x_shape), math.prod(y_shape)
        self._outputs = outputs = (2 if likelihood == "gaussian" else 1) * y_size
        self._widest = max(x_size + latents, outputs, *hidden)
        self.x_scale, self.y_scale = Standardise(self.x_shape), Standardise(self.y_shape)
        self.baseline = baseline or Dense(x_size, hidden, outputs)
        self.networks = nn.ModuleDict(
            {
                "prior": prior_network or Dense(x_size + y_size, hidden),
                "recognition": recognition or Dense(x_size + y_size, hidden),
                "generator": generator or Dense(latents + x_size, hidden, outputs),
                "prior_family": Family(prior, latents, hidden[-1], components),
                "posterior_family": Family(posterior, latents, hidden[-1], components),
            }
        )

    def forward(self, batch: Any, step: Tensor | int = 0) -> Any:
        """One draw of y for a tensor x; or, of a batch (x, y), the present stage's loss terms."""
        if isinstance(batch, (Tensor, np.ndarray)):
            return self.sample(batch)[0]
        batch = self.as_batch(batch)
        if self.stage == 0:
            return {"baseline": self.baseline_nll(*batch).mean()}
        noise = torch.randn(len(batch.x) * self.ranks[1], self.latents, device=batch.x.device)
        terms = self.elbo_terms(batch.x, batch.y, share(noise, *self.ranks)[None])
        return {name: terms[name].mean() for name in ("reconstruction", "complexity")}

    def prior(self, x: Tensor) -> Code:
        """p(z | x), whose network also sees the baseline's guess."""
        with torch.no_grad():
            guess = self._baseline(x).mean
        seen = self._reveal(x, guess.unflatten(-1, self.y_shape))
        return self.networks["prior_family"](self.networks["prior"](self.x_scale(x), seen))

    def posterior(self, x: Tensor, y: Tensor) -> Code:
        """q(z | x, y)."""
        features = self.networks["recognition"](self.x_scale(x), self.y_scale(self._reveal(x, y)))
        return self.networks["posterior_family"](features)

    def baseline_nll(self, x: Tensor, y: Tensor) -> Tensor:
        """-log p(y | x) (batch) under the baseline."""
        return -self._log_likelihood(self._baseline(x), x, y)

    def elbo_terms(self, x: Tensor, y: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """The three groupings of the negative ELBO (batch), from noise (samples, batch, latents).

        In expectation reconstruction + complexity, prior_term + volume_correction and
        energy + negative_entropy are equal. Closed forms stand in for draws where they exist.
        """
        q, p = self.posterior(x, y), self.prior(x)
        log_weights, *logs = self._draw(x, y, q, p, noise)
        likelihood, log_p, log_q = ((log_weights.exp() * log).sum(0).mean(0) for log in logs)
        complexity, negative_entropy = log_q - log_p, log_q
        if isinstance(q, Diagonal):
            negative_entropy = -q.gaussian.entropy().sum(-1)
            if isinstance(p, Diagonal):
                complexity = q.gaussian.kl(p.gaussian).sum(-1)
        return {
            "reconstruction": -likelihood,
            "complexity": complexity,
            "prior_term": -log_p,
            "volume_correction": log_q - likelihood,
            "energy": -likelihood - log_p,
            "negative_entropy": negative_entropy,
        }

    @torch.no_grad()
    def guess(self, x: ArrayLike) -> Tensor:
        """The baseline's mean (batch, *y_shape) for x (batch, *x_shape)."""
        given = self._given(x)
        return self._as_y(given, self._baseline(given).mean)

    @torch.no_grad()
    def sample(self, x: ArrayLike, count: int = 1, means: bool = False) -> Tensor:
        """Draws (count, batch, *y_shape) from p(y | x), with z from the prior.

        Args:
            x: (batch, *x_shape).
            count: Draws for each row.
            means: Give the mean of p(y | z, x) for each z, without the likelihood's own noise.
        """
        given = self._given(x)
        y = self._generate(sample_code(self.prior(given), self._noise(count, given)), given)
        return self._as_y(given, y.mean if means else y.sample())

    @torch.no_grad()
    def log_prob(self, x: ArrayLike, y: ArrayLike, samples: int | None = None) -> Tensor:
        """log p(y | x) (batch), by importance sampling from q(z | x, y) in bounded memory.

        It is a lower bound in expectation, which closes as `samples` grows.
        """
        given, wanted = self._rows(x, self.x_shape), self._rows(y, self.y_shape)
        if len(given) != len(wanted):
            raise CorrdisError(f"x has {len(given)} rows and y {len(wanted)}: give as many of each")
        self.check_batch(ConditionalBatch(given, wanted))
        samples = self.importance_samples if samples is None else samples
        draws = max(1, _VALUES_AT_ONCE // (self._widest * self.components))
        rows, step = max(1, draws // samples), min(draws, samples)
        estimates = []
        for xs, ys in zip(given.split(rows), wanted.split(rows), strict=True):
            q, p = self.posterior(xs, ys), self.prior(xs)
            total = xs.new_full((len(xs),), -math.inf)
            for start in range(0, samples, step):
                noise = self._noise(min(step, samples - start), xs)
                log_weights, likelihood, log_p, log_q = self._draw(xs, ys, q, p, noise)
                ratios = log_weights + likelihood + log_p - log_q
                total = total.logaddexp(ratios.logsumexp((0, 1)))
            estimates.append(total - math.log(samples))
        return torch.cat(estimates)

    def as_batch(self, batch: Any) -> ConditionalBatch:
        if isinstance(batch, ConditionalBatch):
            return batch
        x, y = inputs.unpack(batch)
        if y is None:
            raise CorrdisError("a CVAE learns from pairs: have the dataset return (x, y)")
        return ConditionalBatch(self._rows(x, self.x_shape), self._rows(y, self.y_shape))

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        self.seed_noise(Stream.TEST_NOISE, batch_idx)
        return self.sample(inputs.unpack(batch)[0])[0]

    def validate(self, batch: ConditionalBatch) -> dict[str, Tensor]:
        if self.stage == 0:
            return {"loss": self.baseline_nll(*batch)}
        terms = self.elbo_terms(*batch, self._noise(1, batch.x))
        return {"loss": terms["reconstruction"] + terms["complexity"], **terms}

    def measure(self, batch: ConditionalBatch) -> dict[str, Tensor]:
        """Negative log-likelihoods and the groupings of the negative ELBO, in nats a row."""
        scores = {"baseline_nll": self.baseline_nll(*batch)}
        if self.stage == 0:
            message = "only the baseline has trained: raise max_steps, or lower baseline_steps"
            warnings.warn(message, CorrdisWarning, stacklevel=1)
        else:
            draws = [self.validate(batch) for _ in range(10)]
            scores |= {k: torch.stack([terms[k] for terms in draws]).mean(0) for k in draws[0]}
            scores |= {"negative_elbo": scores.pop("loss"), "nll": -self.log_prob(*batch)}
        return {f"cvae/{key}": values for key, values in scores.items()}

    def _draw(self, x: Tensor, y: Tensor, q: Code, p: Code, noise: Tensor) -> tuple[Tensor, ...]:
        """Draw z from q. Give its components' log-weights, log p(y | z, x), log p(z), log q(z)."""
        with torch.autocast(x.device.type, enabled=False):
            z, log_weights = q.draw(noise)
            log_p, log_q = p.log_prob(z), q.log_prob(z)
        return log_weights, self._log_likelihood(self._generate(z, x), x, y), log_p, log_q

    def _baseline(self, x: Tensor) -> Bernoulli | Gaussian:
        return self._distribution(self.baseline(self.x_scale(x)), x.shape[:1])

    def _generate(self, z: Tensor, x: Tensor) -> Bernoulli | Gaussian:
        repeated = self.x_scale(x).expand(*z.shape[:-1], *self.x_shape).flatten(0, z.ndim - 2)
        output = self.networks["generator"](z.flatten(0, -2), repeated)
        return self._distribution(output, z.shape[:-1])

    def _distribution(self, output: Tensor, rows: torch.Size) -> Bernoulli | Gaussian:
        """That of the standardised y (*rows, values), from a network's output."""
        output = output.float().reshape(*rows, self._outputs)
        if self.likelihood == "bernoulli":
            return Bernoulli(output)
        mean, logvar = output.chunk(2, -1)
        # A value that never varies would drive its variance to 0, and its density without bound.
        return Gaussian(mean, logvar.clamp(-14, 14))

    def _log_likelihood(self, predicted: Bernoulli | Gaussian, x: Tensor, y: Tensor) -> Tensor:
        standard = self.y_scale(self._reveal(x, y)).flatten(1)
        each = predicted.log_density(standard) - self.y_scale.scale.log().flatten()
        return (each * (x == HIDDEN).flatten(1) if self.masked else each).sum(-1)

    def _reveal(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.where(x == HIDDEN, y, x) if self.masked else y

    def _as_y(self, x: Tensor, values: Tensor) -> Tensor:
        return self._reveal(x, self.y_scale.undo(values.unflatten(-1, self.y_shape)))

    def _noise(self, count: int, x: Tensor) -> Tensor:
        return torch.randn(count, len(x), self.latents, device=x.device)

    def _rows(self, values: ArrayLike, shape: tuple[int, ...]) -> Tensor:
        rows = torch.as_tensor(values, dtype=torch.float32, device=self.device)
        rows = rows[:, None] if rows.ndim == 1 and shape == (1,) else rows
        inputs.check_shape(rows, shape)
        return rows

    def _given(self, x: ArrayLike) -> Tensor:
        rows = self._rows(x, self.x_shape)
        inputs.check_values(rows.where(rows != HIDDEN, 0), images=self.masked)
        return rows

    @classmethod
    def arguments_for(cls, datamodule: Any) -> dict[str, Any]:
        if not hasattr(datamodule, "examples"):
            raise CorrdisError(
                f"{cls.__name__} cannot train on a {type(datamodule).__name__}: "
                "start from --config cvae"
            )
        return {key: getattr(datamodule.examples, key) for key in ("x_shape", "y_shape", "masked")}

    def check_data(self, datamodule: Any) -> None:
        if not isinstance(getattr(datamodule, "protocol", None), dict):
            return  # The user's own loaders, whose batches are checked as they come.
        wanted = self.arguments_for(datamodule)
        if any(getattr(self, key) != value for key, value in wanted.items()):
            raise CorrdisError("the model does not fit the data: pass **CVAE.arguments_for(data)")
        self._check_range(datamodule.examples.in_unit_range)

    def check_batch(self, batch: ConditionalBatch) -> None:
        y = self._reveal(self._given(batch.x), batch.y)
        self._check_range(self.masked or not (y - 0.5).abs().gt(0.5).any())
        inputs.check_values(y, images=self.masked)

    def _check_range(self, in_unit_range: bool) -> None:
        if self.likelihood == "bernoulli" and not in_unit_range:
            raise CorrdisError(
                "y has values outside [0, 1]: rescale them, or add --model.likelihood gaussian"
            )

    def on_train_start(self) -> None:
        super().on_train_start()
        data = self._datamodule
        if self.masked or self.global_step or self.x_scale.fitted:
            return
        if not hasattr(data, "examples"):
            batches = map(self.as_batch, inputs.training_sample(self.trainer))
            x, y = map(torch.cat, zip(*batches, strict=True))
        elif data.task == "arrays":
            x, y = data.examples.load(data.splits[0].numbers)
        else:
            return  # One-hot factors and pixels need no scaling.
        self.x_scale.fit(x)
        if self.likelihood == "gaussian":
            self.y_scale.fit(y)

    @property
    def protocol(self) -> dict[str, Any]:
        return super().protocol | {
            "latent_count": self.latents,
            "likelihood": self.likelihood,
            "posterior": self.networks["posterior_family"].name,
            "prior": self.networks["prior_family"].name,
            "importance_samples": self.importance_samples,
        }
