REPLACE = {
    "resolution=32)": "resolution=32, groups=['disentanglement'], plan=Plan(60, 30))",
    "evaluation import score": "evaluation import Plan, score",
    "3000": "300",
}


def check(terminal):
    assert "latents are active." in terminal.output
