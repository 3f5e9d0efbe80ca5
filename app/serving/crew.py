"""The workers behind one port, as each of them asks the others for their figures."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ANSWER_SECONDS = 5.0


@dataclass(frozen=True)
class Crew:
    folder: Path
    """It holds a socket for each worker, and only the server's own user can enter it."""
    size: int
    number: int
    reports: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """By topic, what this worker answers, as JSON data."""

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with closing(writer):
                if report := self.reports.get((await reader.read()).decode()):
                    writer.write(json.dumps(report()).encode())

        with closing(await asyncio.start_unix_server(answer, str(self.folder / str(self.number)))):
            yield

    async def gather(self, topic: str) -> dict[int, Any]:
        """By number, the reports of those that answer."""
        reports = await asyncio.gather(*(self._ask(number, topic) for number in range(self.size)))
        return {number: report for number, report in enumerate(reports) if report is not None}

    async def _ask(self, number: int, topic: str) -> Any:
        if number == self.number:
            return self.reports[topic]()
        with suppress(OSError, ValueError):
            async with asyncio.timeout(ANSWER_SECONDS):
                reader, writer = await asyncio.open_unix_connection(str(self.folder / str(number)))
                with closing(writer):
                    writer.write(topic.encode())
                    writer.write_eof()
                    return json.loads(await reader.read())
        return None
