# The paper's design with small dense networks: six regularizers, six strengths, five seeds and four
# σ, with Ada-GVAE and the maps for its later findings. Each method's strengths are the paper's
# times one factor, which the study `strengths` chose. This is not the paper's protocol.
config: dense
set:
  data.kernel: band
  evaluation.extra: [ood]
  evaluation.figures: false
axes:
  data.sigma: [0.2, 0.4, 0.7, .inf]
  seed_everything: [0, 1, 2, 3, 4]
parts:
  unsupervised:
    models:
      BetaTCVAE: {beta: [2, 4, 8, 12, 16, 20]}
      FactorVAE:
        gamma: [5, 10, 15, 20, 25, 50]
        discriminator_width: 64
        discriminator_learning_rate: 0.004
      BetaVAE: {beta: [2, 4, 8, 12, 16, 32]}
      AnnealedVAE: {c_max: [5, 10, 25, 50, 75, 100], anneal_steps: 2667}
      DIPVAE: {variant: [i, ii], weight: [2, 4, 10, 20, 40, 100]}
  pairs:
    set: {data: PairedDataModule, data.batch_size: 32}
    models:
      AdaGVAE: {beta: [2, 8]}
  maps:
    set:
      adaptation.labels: [100]
      adaptation.maps: [linear, mlp, unmix]
    axes:
      data.sigma: [0.2, 0.4]
    models:
      BetaTCVAE: {beta: 8}
