# The pilot that scales the strengths of paper_small: other seeds, and independent factors only.
config: dense
set:
  data.sigma: .inf
  evaluation.figures: false
  evaluation.train_rows: 200 # Only the leak is read, and that takes the test rows too.
  evaluation.test_rows: 5800
axes:
  seed_everything: [100, 101]
parts:
  unsupervised:
    models:
      BetaVAE: {beta: [2, 4, 8, 16, 32, 64]}
      AnnealedVAE: {c_max: [2, 3, 5, 8, 12, 20], anneal_steps: 2667}
      FactorVAE:
        {gamma: [5, 10, 20, 40, 80, 160], discriminator_width: 64, discriminator_learning_rate: 0.004}
      BetaTCVAE: {beta: [3, 5, 8, 12, 20, 32]}
      DIPVAE: {variant: [i, ii], weight: [1, 4, 16, 64, 256, 1024]}
  pairs:
    set: {data: PairedDataModule, data.batch_size: 32}
    models:
      AdaGVAE: {beta: [1, 2, 4, 8, 16, 32]}
