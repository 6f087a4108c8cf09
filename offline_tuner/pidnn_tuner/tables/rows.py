"""A text file or a workbook as rows of text cells."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TextIO

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.disk import PathLike, open_text, read_bytes
from pidnn_kernel.files.schema import find_name
from pidnn_tuner.tables.numbers import is_value, readings

MAX_TABLE_BYTES = 2**30
HEAD_ROWS = 400
"""The layout is found from this many rows."""


def open_rows(path: PathLike, sheet: str | None, repairs: list[str]) -> Iterator[list[str]]:
    content = read_bytes(path, MAX_TABLE_BYTES)
    if content.startswith(b"PK\x03\x04"):
        return _workbook_rows(content, path, sheet, repairs)
    return _text_rows(open_text(content, path), path)


def _text_rows(text: TextIO, path: PathLike) -> Iterator[list[str]]:
    row: list[str] = []
    try:
        head = [line for line in islice(text, HEAD_ROWS) if re.search(r"\d", line)]
        text.seek(0)
        for row in _split(text, _separator(head[len(head) // 2 :])):
            yield row
    except csv.Error as error:
        raise InputError(f"{path}: not a table, or a quotation mark is never closed: {error}") from None
    if row and row[-1].count("\n") > 1:
        raise InputError(f"{path}: the quotation mark before {row[-1][:20]!r} is never closed. Remove it.")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    # csv.Sniffer takes a decimal comma for the separator, so the comma is tried late.
    def usual(separator: str, test: Callable[[list[str]], bool]) -> bool:
        return 2 * sum(len(row) > 1 and test(row) for row in _split(lines, separator)) > len(lines)

    def is_whole(cell: str) -> bool:
        return bool(readings(cell)) if "," in cell else is_value(cell)

    for separator in ";\t|":
        if usual(separator, any):
            return separator
    return "," if usual(",", any) and not usual(" ", lambda row: all(map(is_whole, row))) else " "


def _workbook_rows(content: bytes, path: PathLike, sheet: str | None, repairs: list[str]) -> Iterator[list[str]]:
    import pandas as pd

    try:
        if sum(item.file_size for item in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_TABLE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_TABLE_BYTES // 2**20} MB")
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            sheets = [str(name) for name in book.sheet_names]
            for name in sheets if sheet is None else [find_name(sheet, sheets, str(path), "sheet")]:
                frame = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
                if sum(is_value(str(cell)) for cell in frame.head(50).to_numpy().flat) > 5:  # not a cover sheet
                    break
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its XML parser does
        raise InputError(f"{path}: not a readable .xlsx workbook: {error}. Save it as CSV.") from None
    if sheet is None and len(sheets) > 1:
        repairs.append(f"read the sheet '{name}', of {len(sheets)}")
    return (list(map(str, row)) for row in frame.itertuples(index=False))
