REPLACE = {'codes_entangled.npz")': 'codes_entangled.npz", metrics=["leak", "disentanglement"])'}


def check(terminal):
    assert "object_size and azimuth" in terminal.output
    assert len(terminal.variables["record"].verdicts) == 15
