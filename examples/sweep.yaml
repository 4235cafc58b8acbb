# A Weights & Biases sweep over σ, β and the seed:
#   wandb sweep --project lightning-corrdis examples/sweep.yaml
#   wandb agent ENTITY/lightning-corrdis/SWEEP_ID
name: sigmas
method: grid
metric:
  name: entanglement/pair
  goal: minimize
# The class is part of the command, so that it comes before its arguments.
command: ["${env}", corrdis, fit, --config, quickstart, --model, BetaTCVAE, "${args}"]
parameters:
  data.sigma:
    values: [0.2, 0.4, 0.7, ".inf"]
  model.beta:
    values: [4, 8, 16]
  seed_everything:
    values: [0, 1, 2]
