"""The report of likelihood ratios: candidate recipes weighed, or two samples compared."""

import math

import pandas as pd

from jaxbass.basics.answer import Answer, percent
from jaxbass.basics.names import listing
from jaxbass.calibration.background import Background
from jaxbass.calibration.questions.batches import Answers, batch_answer
from jaxbass.calibration.questions.ratios import Ratio
from jaxbass.calibration.wording import chance_in_words
from jaxbass.report import answers
from jaxbass.report.contents import calibrations
from jaxbass.report.contents.parts import Parts, figure_title, image_files
from jaxbass.report.folder import Content
from jaxbass.report.page import Picture

WEIGHING, COMPARISON = "weighing of recipes", "comparison of two samples"
SLIGHT = math.log10(2)  # a smaller ratio, or its inverse, is said to favour neither side


def weighing_files() -> list[str]:
    """What `weighing` writes, for a command to check before it starts."""
    return ["ratios.csv", *image_files("ratios")]


def comparison_files() -> list[str]:
    """What `comparison` may write."""
    return ["ratio.csv", *calibrations.batch_files()]


def _times(log10_ratio: float) -> str:
    """The ratio or its inverse, whichever is larger, to two digits. A bound is never rounded up."""
    size = 10 ** abs(log10_ratio) * (1 + 1e-9)
    step = 10 ** (math.floor(math.log10(size)) - 1)
    return f"{math.floor(size / step) * step:,g}"


def _as_odds(log10_ratio: float, bounded: bool) -> str:
    if log10_ratio < 0:
        return f"1/{_times(log10_ratio)}" + " or less" * bounded
    return _times(log10_ratio) + " or more" * bounded


def _key(bound: float) -> str:
    return (
        "A likelihood ratio is the factor by which the evidence should change the odds that you held before; "
        f"it is not those odds. A study of this size supports no ratio beyond {10**bound:,.0f} either way, "
        "so larger ones are cut to that."
    )


def weighing_answer(weights: pd.DataFrame) -> Answer:
    """What `Emulator.weigh` returned, in plain words."""
    about, ranked = weights.attrs, weights.sort_values("probability", ascending=False, kind="stable")
    best, name = ranked.iloc[0], ranked.index[0]
    usual = "the study's recipes at large"
    if about["stated_prior"]:
        usual = f"recipes that follow the prior given for {listing(about['stated_prior'])}"
    if best["log10_ratio"] > SLIGHT:
        sentences = [
            f"The sample is {'at least ' * bool(best['bounded'])}{_times(best['log10_ratio'])} times as "
            f"probable under recipe {name} as under {usual}."
        ]
    else:
        sentences = [f"No recipe makes the sample clearly more probable than {usual} do."]
    if against := list(ranked.index[~ranked["explains"]]):
        sentences.append(f"Recipes that do not explain the sample: {listing(against)}.")
    if about["known"]:
        sentences.append(f"Given as known: {', '.join(f'{k} = {v}' for k, v in about['known'].items())}.")
    columns = {
        "recipe": ranked.index,
        "likelihood ratio": list(map(_as_odds, ranked["log10_ratio"], ranked["bounded"])),
        "probability": list(map(chance_in_words, ranked["probability"])),
        "conditions": [about["recipes"][name] for name in ranked.index],
    }
    key = " The probabilities suppose that one of these recipes is right, and that each was as likely."
    return Answer(
        about["warnings"], sentences, pd.DataFrame(columns), _key(about["bound"]) + key, about["notes"]
    )


def weighing(weights: pd.DataFrame, title: str | None) -> Parts:
    answer, about = weighing_answer(weights), weights.attrs
    picture = Picture.of(
        answers.plot_ratios(weights.reset_index(), about["bound"], figure_title(title, answer)),
        "A bar to the right supports its recipe, and one to the left speaks against it.",
    )
    files: dict[str, Content] = {"ratios.csv": weights.reset_index()}
    options, background = {"known": about["known"]}, Background(**about["background"])
    return Parts(WEIGHING, answer, {"ratios": picture}, {}, files, options, background)


def comparison_answer(ratio: Ratio, level: float) -> Answer:
    """What `Emulator.same_conditions` returned, in plain words, with each sample's own estimates."""
    apart = batch_answer(Answers(ratio.posteriors), level)
    sides = ["the same conditions", "different conditions"]
    favoured, other = sides if ratio > 0 else sides[::-1]
    verdict = (
        f"The two samples are {'at least ' * (abs(ratio) >= ratio.bound)}{_times(ratio)} times as probable "
        f"if they were made under {favoured} as if they were made under {other}."
        if abs(ratio) > SLIGHT
        else "The two samples are about as probable under the same conditions as under different ones."
    )
    sentences = [
        f"{verdict} The log10 likelihood ratio is {ratio:.2f}.",
        "Different conditions here means two unrelated recipes like the study's, or from any prior that was "
        "given. Samples can share their conditions without sharing a source.",
        *apart.sentences[1:],
        f"The table has each sample's own estimates and {percent(level)} intervals.",
    ]
    notes = apart.notes + apart.warnings
    return Answer(ratio.warnings, sentences, apart.table, _key(ratio.bound), notes)


def comparison(ratio: Ratio, level: float, title: str | None) -> Parts:
    answer = comparison_answer(ratio, level)
    parts = calibrations.batch(Answers(ratio.posteriors), level, figure_title(title, answer))
    row = {"log10_ratio": float(ratio), "bounded": abs(ratio) >= ratio.bound}
    parts.files["ratio.csv"] = pd.DataFrame([row | {"warnings": " ".join(ratio.warnings)}])
    parts.kind, parts.answer = COMPARISON, answer
    return parts
