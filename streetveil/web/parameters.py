"""Refuses request parameters that FastAPI would silently ignore, since each could leave a region unredacted."""

from collections import Counter
from dataclasses import dataclass

from fastapi import HTTPException, Request

_UNPROCESSABLE_CONTENT = 422


@dataclass(frozen=True)
class ParameterValidator:
    """A FastAPI dependency that answers 422 to an unknown or misplaced parameter, or a repeated single-valued one."""

    form_names: frozenset[str]
    query_names: frozenset[str]
    repeatable_names: frozenset[str] = frozenset()

    async def __call__(self, request: Request) -> None:
        for location, parameters, known_names in (
            ("form field", await request.form(), self.form_names),
            ("query parameter", request.query_params, self.query_names),
        ):
            for name, count in Counter(name for name, _ in parameters.multi_items()).items():
                if name not in known_names:
                    advice = f"options go in the query string: {', '.join(sorted(self.query_names))}"
                    raise HTTPException(_UNPROCESSABLE_CONTENT, f"unknown {location} {name!r}; {advice}")
                if count > 1 and name not in self.repeatable_names:
                    raise HTTPException(_UNPROCESSABLE_CONTENT, f"{location} {name!r} takes one value, got {count}")
