"""A streaming scan of an .xlsx sheet's XML, which enforces limits before values are loaded."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import IO
from xml.parsers import expat

from loandesk.ingest.footers import FOOTER_SEARCH_ROWS
from loandesk.ingest.headers import HEADER_SEARCH_ROWS
from loandesk.inputs.limits import Limits
from loandesk.messages import Message, truncate
from loandesk.problems import TooLarge

# The sheets' bounding boxes may total this multiple of their non-empty cells, or MAX_SPARSE_AREA.
_MAX_SPARSITY_RATIO = 20
_MAX_SPARSE_AREA = 2_000_000
# A shared string of up to this length takes about as much memory as the XML of a cell.
_MAX_SHORT_STRING_LENGTH = 64


def measure_long_strings(stream: IO[bytes]) -> dict[int, int]:
    """Return the lengths of the long shared strings in the XML `stream`, by string index.

    Each cell that refers to a shared string holds a copy of it in memory.
    """
    lengths: dict[int, int] = {}
    index = length = 0

    def handle_text(text: str) -> None:
        nonlocal length
        length += len(text)

    def handle_end_tag(tag: str) -> None:
        nonlocal index, length
        if tag.rpartition(":")[2] == "si":
            if length > _MAX_SHORT_STRING_LENGTH:
                lengths[index] = length
            index, length = index + 1, 0

    parser = expat.ParserCreate()
    parser.CharacterDataHandler, parser.EndElementHandler = handle_text, handle_end_tag
    parser.ParseFile(stream)
    return lengths


@lru_cache(maxsize=2048)
def _parse_column_letters(letters: str) -> int:
    """Return the 1-based column number of `letters`, such as 28 for "AB"."""
    number = 0
    for letter in letters[:8].upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number


class SheetScanner:
    """Measures a sheet's extent, and records its hidden rows, formulas and number formats."""

    def __init__(
        self, number_formats: dict[str, str], string_lengths: dict[int, int], limits: Limits
    ) -> None:
        self._number_formats = number_formats
        self._string_lengths = string_lengths
        self._limits = limits
        self._row_number = self._column_number = self._height = self._width = 0
        self._total_string_length = 0
        self._cell_attributes: dict[str, str] = {}
        self.nonempty_count = 0
        # Row numbers by (column number, number format). Both numbers are 1-based.
        self.formatted_rows: dict[tuple[int, str], array[int]] = defaultdict(partial(array, "q"))
        # Row numbers by column number, except for the formulas with a cached text result.
        self.formula_rows: dict[int, array[int]] = defaultdict(partial(array, "q"))
        self.hidden_rows: array[int] = array("q")
        self._has_formula = False

    def scan_xml(self, stream: IO[bytes]) -> None:
        """Parse the sheet in `stream`, and raise TooLarge as soon as it exceeds a limit."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._handle_start_tag
        if self._string_lengths:
            parser.buffer_text, parser.CharacterDataHandler = True, self._handle_text
        while chunk := stream.read(2**18):
            parser.Parse(chunk)
            min_data_rows = self._height - HEADER_SEARCH_ROWS - FOOTER_SEARCH_ROWS
            self._limits.check_shape(min_data_rows, self._width)
            self._limits.check_bytes(self._total_string_length)
        parser.Parse(b"", True)

    @property
    def area(self) -> int:
        return self._height * self._width

    def _handle_text(self, text: str) -> None:
        if self._cell_attributes.get("t") == "s" and text.isdecimal():
            self._total_string_length += self._string_lengths.get(int(text), 0)

    def _handle_start_tag(self, tag: str, attributes: dict[str, str]) -> None:
        # An extension's <xm:f> element belongs to no cell.
        if ":" in tag and tag != "xm:f":
            tag = tag.rpartition(":")[2]
        if tag == "c":
            self._cell_attributes, self._has_formula = attributes, False
            if address := attributes.get("r"):
                letters = address.rstrip("0123456789")
                self._column_number = _parse_column_letters(letters)
                self._row_number = int(address[len(letters) :])
            else:
                self._column_number += 1
        elif tag == "v" or tag == "is":
            self._record_content()
            if self._has_formula and self._cell_attributes.get("t") == "str":
                # The result may be "", which is not a missing result.
                self.formula_rows[self._column_number].pop()
            self._has_formula = False
        elif tag == "f":
            self._has_formula = True
            self.formula_rows[self._column_number].append(self._row_number)
        elif tag == "row":
            self._row_number = int(attributes.get("r", self._row_number + 1))
            self._column_number = 0
            if attributes.get("hidden") in ("1", "true"):
                self.hidden_rows.append(self._row_number)

    def _record_content(self) -> None:
        self.nonempty_count += 1
        if self._row_number > self._height:
            self._height = self._row_number
        if self._column_number > self._width:
            self._width = self._column_number
        if number_format := self._number_formats.get(self._cell_attributes.get("s", "0")):
            self.formatted_rows[self._column_number, number_format].append(self._row_number)


def check_density(scanners: Mapping[str, SheetScanner]) -> None:
    """Raise TooLarge if the sheets of `scanners` are too sparse in total.

    One distant cell adds a few bytes to the file, but its whole bounding box to memory.
    """
    area = sum(scanner.area for scanner in scanners.values())
    nonempty_count = sum(scanner.nonempty_count for scanner in scanners.values())
    if area > max(_MAX_SPARSE_AREA, _MAX_SPARSITY_RATIO * nonempty_count):
        name = max(scanners, key=lambda name: scanners[name].area - scanners[name].nonempty_count)
        raise TooLarge(
            Message("sheet_too_sparse", sheet=truncate(name), cell_count=scanners[name].area)
        )
