"""What an audit found, and how that reads in a terminal and in a notebook."""

import textwrap
from dataclasses import dataclass
from html import escape
from typing import Any

from collatelab.core.values.text import count
from collatelab.runtime.errors import raised

# Each kind: whether it is a failure, and the lesson that teaches it.
KINDS = {
    "unreadable-sample": (True, "01_datasets"),
    "crash": (True, "10_reusable_collators"),
    "inputs-changed": (True, "10_reusable_collators"),
    "state-carried": (True, "10_reusable_collators"),
    "buffer-reused": (True, "14_speed_and_memory"),
    "uninitialised-memory": (True, "14_speed_and_memory"),
    "sample-lost": (True, "02_loader"),
    "values-lost": (True, "04_padding"),
    "key-lost": (True, "03_default_collate"),
    "lossy-cast": (True, "04_padding"),
    "ids-made-float": (True, "04_padding"),
    "fields-misaligned": (True, "05_sequence_pairs"),
    "depends-on-neighbours": (True, "04_padding"),
    "batch-axis-lost": (True, "02_loader"),
    "wrong-mask": (True, "04_padding"),
    "wrong-length": (True, "04_padding"),
    "wrong-offset": (True, "07_graphs"),
    "end-token-ignored": (True, "12_language_models"),
    "not-picklable": (True, "13_workers_and_ranks"),
    "iterator-consumed": (False, "01_datasets"),
    "defined-in-notebook": (False, "13_workers_and_ranks"),
    "list-changed": (False, "10_reusable_collators"),
    "needs-full-batches": (False, "02_loader"),
    "sample-skipped": (False, "03_default_collate"),
    "values-unchecked": (False, "02_loader"),
    "field-unused": (False, "03_default_collate"),
    "truncation": (False, "04_padding"),
    "samples-mixed": (False, "09_images_and_text"),
    "randomness": (False, "09_images_and_text"),
    "padding-waste": (False, "11_samplers"),
    "time": (False, "14_speed_and_memory"),
}


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    indices: tuple[Any, ...] = ()
    field: str | None = None

    @property
    def failure(self) -> bool:
        return KINDS[self.kind][0]

    @property
    def severity(self) -> str:
        return "failure" if self.failure else "note"

    @property
    def lesson(self) -> str:
        return f"{KINDS[self.kind][1]}.ipynb"


@dataclass(frozen=True, repr=False)
class Report:
    name: str
    samples_read: int
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not any(finding.failure for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def _headline(self) -> str:
        failures = sum(finding.failure for finding in self.findings)
        verdict = count(failures, "failure") if failures else "no failures found"
        read = f"{self.samples_read:,} sample{'s' * (self.samples_read != 1)} read"
        return f"Audit of {self.name}: {verdict} ({read})."

    def __repr__(self) -> str:
        blocks = [self._headline()]
        for finding in self.findings:
            lines = textwrap.wrap(_printable(finding.message), 92)
            if finding.indices:
                lines.append(f"Smallest batch: samples {list(finding.indices)}")
            lines.append(f"Lesson: {finding.lesson}")
            label = finding.severity.upper() if finding.failure else finding.severity
            blocks.append("\n    ".join([f"{label}: {finding.kind}", *lines]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        # The text keeps the page's own colours, so that it suits a light or a dark theme.
        parts = [f"<p><strong>{escape(self._headline())}</strong></p>"]
        for finding in self.findings:
            mark, edge = ("✗ Failure", "#e5484d") if finding.failure else ("Note", "#8b8d98")
            batch = f"Smallest batch: samples <code>{escape(str(list(finding.indices)))}</code> · "
            parts.append(
                f'<div style="border-left:4px solid {edge};padding:2px 12px;margin:8px 0;'
                f'max-width:52em;overflow-wrap:anywhere"><strong>{mark}: {finding.kind}</strong>'
                f"<br>{escape(_printable(finding.message))}<br>{batch if finding.indices else ''}"
                f'Lesson: <a href="{finding.lesson}">{finding.lesson}</a></div>'
            )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def describe_error(error: BaseException) -> str:
    return textwrap.shorten(str(raised(error)), 220, placeholder=" ...").rstrip(".")


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
