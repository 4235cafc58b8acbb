"""`python -m lightning_corrdis` is the same program as `corrdis`."""

from lightning_corrdis.commands import main

if __name__ == "__main__":
    main()
