"""Results as tables for people to read."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lipbus.evaluation.results import ClipResult, Interval, Result, UnderCondition, table

MOST_CONFUSIONS = 15
Row = dict[str, object]


def with_interval(rate: float | None, interval: Interval | None = None) -> str:
    if rate is None:
        return ""
    return f"{rate:.1f}" + (f" ({interval[0]:.1f}-{interval[1]:.1f})" if interval else "")


def _filled_table(rows: Sequence[Row]) -> str:
    """Without the columns that are empty in every row."""
    header = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    return table(header, [[row[name] for name in header] for row in rows])


def _is_shown(each: UnderCondition) -> bool:
    """Noise makes no difference to the lips."""
    return each.modality != "video" or each.snr is None


def _condition(each: UnderCondition) -> Row:
    return {
        "noise": each.noise,
        "SNR": "" if each.snr is None else f"{each.snr:g}",
        "streams": each.modality,
        "weight": "" if each.weight is None else each.weight,
    }


def _figures(each: Result, all_clips: int) -> Row:
    return {
        "speaker": each.speaker or "",
        **_condition(each),
        "clips": "" if each.clips == all_clips else each.clips,
        "word error %": with_interval(each.word_error, each.word_error_interval),
        "sentence error %": with_interval(each.sentence_error, each.sentence_error_interval),
        "misunderstood %": with_interval(each.misunderstood, each.misunderstood_interval),
        "intent error %": with_interval(each.intent_error),
        "slot error %": with_interval(each.slot_error),
        "unanswered": each.unanswered if each.clips > each.non_commands else "",
        "non-commands accepted %": with_interval(each.accepted, each.accepted_interval),
        "false commands": each.false_commands if each.non_commands else "",
        "an hour": with_interval(each.false_commands_per_hour),
    }


def _said(text: str, intent: str, slots: Mapping[str, object] | None) -> str:
    filled = [f"{name}={value}" for name, value in (slots or {}).items()]
    return "  ".join(filter(None, [text, intent and f"[{intent}]", *filled]))


def _clip(each: ClipResult) -> Row:
    rejections = (f"{text} ({reason})" if reason else text for text, reason in each.rejections)
    return {
        "clip": each.path + (f" at {each.start:g} s" if each.start else ""),
        **_condition(each),
        "result": "right" if each.is_right else "WRONG",
        "said": _said(each.text, each.intent, each.slots),
        "heard": _said(" / ".join(each.heard), each.heard_intent, each.heard_slots),
        "confidence": f"{each.confidence:.2f}" if each.heard else "",
        "rejected": " / ".join(text.strip() or "(nothing)" for text in rejections),
    }


def _confusions(results: Sequence[Result]) -> list[str]:
    totals: Counter[tuple[str, str, str]] = Counter()
    for each in results:
        if (each.modality, each.weight) == (results[0].modality, results[0].weight):
            totals.update({("", said, heard): count for said, heard, count in each.confusions})
            totals.update({entry[:3]: entry[3] for entry in each.slot_confusions})
    rows: list[Row] = [
        {"slot": slot, "said": said or "(nothing)", "heard": heard or "(nothing)", "times": count}
        for (slot, said, heard), count in totals.most_common(MOST_CONFUSIONS)
    ]
    title = f"Commonest confusions ({results[0].modality}, all conditions)"
    return [title, _filled_table(rows)] if rows else []


def describe(
    results: Sequence[Result],
    all_clips: int,
    speakers: Sequence[Result] = (),
    clips: Sequence[ClipResult] = (),
) -> str:
    fullest = max(results, key=lambda each: each.clips)
    counts = [f"{all_clips} clips"]
    if fullest.words:
        counts.append(f"{fullest.words} words")
    if fullest.non_commands:
        minutes = fullest.non_command_seconds / 60
        counts.append(f"{fullest.non_commands} non-commands lasting {minutes:.1f} minutes")
    parts = [_filled_table([_clip(each) for each in clips if _is_shown(each)])] if clips else []
    parts.append(f"{', '.join(counts)}; 95% intervals in brackets")
    for group in filter(None, (results, speakers)):
        parts.append(
            _filled_table([_figures(each, all_clips) for each in filter(_is_shown, group)])
        )
    return "\n\n".join(parts + _confusions(results))
