"""CSV files as people save them: any usual separator, any letter case, a title above, empty rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cxr_pacs.errors import UserError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30


def plain(name: str) -> str:
    """A name without its spelling: "Pleural Effusion" and "pleural-effusion" are both "pleural_effusion"."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def read_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            return list(stream)
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. In a spreadsheet, save it as CSV UTF-8.") from error


@dataclass(frozen=True)
class Table:
    path: Path
    #: As they are written. A column without a name is "".
    columns: list[str]
    _lines: list[str]
    _header_line: int
    _separator: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and the trimmed cells of each row that holds anything."""
        reader = csv.reader(
            self._lines[self._header_line :], delimiter=self._separator, skipinitialspace=True
        )
        width = max(index for index, name in enumerate(self.columns, 1) if name)
        try:
            for row in reader:
                line, cells = self._header_line + reader.line_num, [cell.strip() for cell in row]
                if not any(cells) or cells == self.columns:
                    continue
                if len(cells) < width or any(cells[len(self.columns) :]):
                    raise self.fault(line, f"it has {len(cells)} cells, but the header has {width}")
                yield line, cells
        except csv.Error as error:
            raise self.fault(self._header_line + reader.line_num, str(error)) from error

    def fault(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {problem}.")


def read_table(path: Path, landmarks: Collection[str]) -> Table:
    """The table whose header is the first row that has one of the `landmarks` and another column."""
    lines = read_lines(path)
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
            names = Counter(filter(None, map(plain, cells)))
            if names.total() > 1 and not names.keys().isdisjoint(landmarks):
                if repeated := [name for name, count in names.items() if count > 1]:
                    raise UserError(f"{path} has more than one column named {repeated[0]}.")
                return Table(path, [cell.strip() for cell in cells], lines, number, separator)
    raise UserError(f"{path} has no header row with labels and a column named {' or '.join(landmarks)}.")
