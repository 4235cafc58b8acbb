# A sweep of HFS around its authors' example, β = 0 and γ = 300.
config: hfs
set:
  data.kernel: band
  trainer.max_steps: 2000
axes:
  seed_everything: [0, 1, 2]
models:
  HFSVAE:
    - {beta: 0, gamma: [3, 30, 300, 2000]}
    - {beta: [1, 8], gamma: [1, 10]}
