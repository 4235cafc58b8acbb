def check(terminal):
    assert "object_size and azimuth: ENTANGLED" in terminal.output
    assert terminal.variables["found"].verdict == "entangled"
    assert round(terminal.variables["found"].leak, 1) == 0.4
