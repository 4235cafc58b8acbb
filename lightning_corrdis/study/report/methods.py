"""A paragraph for a paper's methods section, from what the runs recorded."""

from collections.abc import Iterable, Sequence

from lightning_corrdis import __version__
from lightning_corrdis.study.report.cohorts import Cohort, Series, at_each_sigma, grouped, order
from lightning_corrdis.study.report.picking import UDR, Picks
from lightning_corrdis.study.report.results import RunRecord, spelled
from lightning_corrdis.study.report.score_columns import LEAK, ScoreColumn
from lightning_corrdis.study.report.spread import LARGEST_LEAK, Spread
from lightning_corrdis.study.report.tabulation import picking_note

_TITLES = {
    "Burgess et al., 2018": "Understanding disentangling in β-VAE",
    "Chen et al., 2018": "Isolating Sources of Disentanglement in Variational Autoencoders",
    "Duan et al., 2020": "Unsupervised Model Selection for Variational Disentangled "
    "Representation Learning",
    "Eastwood and Williams, 2018": "A Framework for the Quantitative Evaluation of Disentangled "
    "Representations",
    "Higgins et al., 2017": "β-VAE: Learning Basic Visual Concepts with a Constrained Variational "
    "Framework",
    "Holm, 1979": "A Simple Sequentially Rejective Multiple Test Procedure",
    "Hsu et al., 2023": "Disentanglement via Latent Quantization",
    "Kim and Mnih, 2018": "Disentangling by Factorising",
    "Kingma and Welling, 2014": "Auto-Encoding Variational Bayes",
    "Kumar et al., 2018": "Variational Inference of Disentangled Latent Concepts from Unlabeled "
    "Observations",
    "Locatello et al., 2019": "On the Fairness of Disentangled Representations",
    "Locatello et al., 2020a": "Weakly-Supervised Disentanglement Without Compromises",
    "Locatello et al., 2020b": "Disentangling Factors of Variation Using Few Labels",
    "Roth et al., 2023": "Disentanglement of Correlated Factors via Hausdorff Factorized Support",
    "Sohn et al., 2015": "Learning Structured Output Representation using Deep Conditional "
    "Generative Models",
    "Träuble et al., 2021": "On Disentangled Representations Learned from Correlated Data",
}
_METHODS = {
    "AdaGVAE": "Locatello et al., 2020a",
    "AdaMLVAE": "Locatello et al., 2020a",
    "AnnealedVAE": "Burgess et al., 2018",
    "BetaTCVAE": "Chen et al., 2018",
    "BetaVAE": "Higgins et al., 2017",
    "CVAE": "Sohn et al., 2015",
    "DIPVAE": "Kumar et al., 2018",
    "FactorVAE": "Kim and Mnih, 2018",
    "HFSVAE": "Roth et al., 2023",
    "QLAE": "Hsu et al., 2023",
    "VAE": "Kingma and Welling, 2014",
}
_SCORES = {
    "leak": "the conditional leak (how much one factor's latent moves with the other while its own "
    f"is held fixed; a leak above {LARGEST_LEAK:g} counts as {LARGEST_LEAK:g})",
    "angle": "the angle between the two factors' effects on the code",
    "parity": "the gap in demographic parity",
    "entanglement": "pairwise entanglement (Träuble et al., 2021)",
    "unfairness": "unfairness (Locatello et al., 2019)",
    "worst_group": "worst-group accuracy",
    "dci": "DCI (Eastwood and Williams, 2018)",
    "mig": "MIG (Chen et al., 2018)",
    "infomec": "InfoMEC (Hsu et al., 2023)",
    "validation": "the ELBO with its reconstruction error, in nats an example",
}
_TRAINING = {
    "steps": "{} steps",
    "batch_size": "batches of {}",
    "learning_rate": "a learning rate of {}",
    "latent_count": "{} latents",
    "network": "the {} network",
    "precision": "precision {}",
    "labelled": "{} labelled examples (Locatello et al., 2020b)",
    "optimizer": "the optimizer {}",
    "lr_scheduler": "the schedule {}",
}


def paragraph(
    cohort: Cohort, columns: Sequence[ScoreColumn], picks: Picks | None, tests: int
) -> str:
    """The data, the training, the scores, the statistics and the versions."""
    runs = cohort.runs
    sentences = [_data(cohort), *_training(cohort.series), _scoring(runs, columns)]
    if picks:
        sentences += [
            picking_note(picks),
            "UDR uses no labels (Duan et al., 2020)." * (picks.by == UDR),
        ]
    cells = at_each_sigma(picks.series if picks else cohort.series).values()
    seeds = sorted({len(own) for cell in cells for own in cell.values()}) or [0]
    if seeds[-1] > 1:
        count = " to ".join(map(str, sorted({seeds[0], seeds[-1]})))
        sentences.append(f"We report means over {count} seeds, with Student's 95% intervals.")
    if LEAK in columns and (lacking := sum(LEAK.key not in run.scores for run in runs)):
        sentences.append(f"The leak is missing in {lacking} of the {len(runs)} runs.")
    if tests:
        sentences.append(
            "Differences from the baseline are paired by seed and judged by two-sided t-tests at "
            f"the 5% level, corrected for all {tests} tests (Holm, 1979)."
        )
    keys = dict.fromkeys(key for run in runs for key in run.protocol if key.startswith("versions."))
    versions = [f"{key.removeprefix('versions.')} {_values(runs, key)}" for key in keys]
    sentences.append(f"The runs used {_listed(versions)}." * bool(versions))
    sentences.append(f"The comparison was made with lightning-corrdis {__version__}.")
    return " ".join(filter(None, sentences))


def references(text: str) -> list[str]:
    """The works that a paragraph cites."""
    return [f"{work}. {title}." for work, title in _TITLES.items() if work in text]


def _data(cohort: Cohort) -> str:
    runs = cohort.runs
    source = _values(runs, "source")
    text = f"The data are {source or 'not recorded'}"
    if source.endswith("_rendered"):
        text += " (a rendered look-alike of the official dataset)"
    if resolution := _values(runs, "resolution"):
        text += f" at a resolution of {resolution}"
    sigmas = []
    for sigma, own in at_each_sigma(cohort.series).items():
        r = Spread.of(next(iter(own.values())), "data/pearson_r")
        sigmas += [sigma + (f" (r = {r.mean:z.2f})" if r else "")] * (sigma != "none")
    if not (sigmas and runs[0].pairs):
        return f"{text}."
    pairs = _listed(" with ".join(map(str, pair)) for pair in runs[0].pairs)
    return (
        f"{text}. We correlated {pairs} (Träuble et al., 2021), by the "
        f"{_values(runs, 'kernel')} kernel at σ = {_listed(sigmas)}."
    )


def _training(compared: Sequence[Series]) -> Iterable[str]:
    def regime(sweep: list[Series]) -> str:
        runs = [run for series in sweep for run in series.runs]
        return _listed(
            form.format(v) for key, form in _TRAINING.items() if (v := _values(runs, key))
        )

    def named(sweep: list[Series]) -> str:
        work = _METHODS.get(str(sweep[0].runs[0].settings.get("model")))
        settings = " or ".join(series.setting for series in sweep if series.setting)
        if settings and sweep[0].runs[0].strength is not None:
            settings = f"strength {settings}"
        details = "; ".join(filter(None, [work, settings, sweep[0].training]))
        return sweep[0].method + f" ({details})" * bool(details)

    sweeps = grouped(compared, lambda series: series.recipe).values()
    for how, same in grouped(sweeps, regime).items():
        if how:
            yield f"We trained {_listed(map(named, same))} with {how}."


def _scoring(runs: list[RunRecord], columns: Sequence[ScoreColumn]) -> str:
    names = dict.fromkeys(_SCORES.get(c.key.partition("/")[0], c.title) for c in columns)
    text = f"We measured {_listed(names)}." * bool(names)
    fitted, test, trees = (_values(runs, key) for key in ("train_rows", "test_rows", "trees"))
    if fitted and test and trees:
        text += f" Scores were fitted on {fitted} rows and tested on {test}, with {trees} trees."
    return text


def _values(runs: list[RunRecord], key: str) -> str:
    values = {spelled(run.protocol[key]) for run in runs if run.protocol.get(key) is not None}
    ordered = sorted(values, key=order)
    return (
        f"{ordered[0]} to {ordered[-1]}"
        if key == "steps" and len(values) > 2
        else " or ".join(ordered)
    )


def _listed(items: Iterable[str]) -> str:
    *first, last = [*items] or [""]
    return f"{', '.join(first)} and {last}" if first else last
