"""What a model's report means, in words."""

from lipbus.models.model import Report

STREAMS = {"both": "with both streams", "audio": "by sound", "video": "by lips"}


def expectations(report: Report) -> list[str]:
    if not report.word_errors:
        return ["The error to expect is unknown: that needs two or more takes of each word."]
    errors = report.word_errors
    rates = ", ".join(
        f"{errors[name]:.1%} {words}" for name, words in STREAMS.items() if name in errors
    )
    confused = ", ".join(f"{said!r} with {heard!r}" for said, heard, _ in report.confusions[:5])
    return [
        f"Expected word error in quiet, from {report.held_out_takes} held-out takes: {rates}",
        f"Most easily confused: {confused or 'nothing, even in noise'}",
    ]
