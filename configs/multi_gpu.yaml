# Add this after another config to share each batch among all the GPUs of a machine:
#   corrdis fit --config paper_a --config multi_gpu
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
