REPLACE = {
    "resolution=32)": "resolution=32, groups=['disentanglement'], plan=Plan(60, 30))",
    "import score\n": "import score\nfrom lightning_corrdis.evaluation import Plan\n",
    "3000": "300",
}


def check(terminal):
    assert "latents are active." in terminal.output
