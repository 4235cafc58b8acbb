REPLACE = {"max_epochs=5": "max_epochs=3"}


def check(terminal):
    leaks = terminal.variables["curves"]["probe_leak/label"].dropna()
    assert len(leaks) == 3 and leaks.iloc[-1] > 0.3
