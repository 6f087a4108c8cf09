"""Users' names and the law's numbers, as they may appear in C and Structured Text."""

import re
from collections.abc import Iterable

import numpy as np
from anyascii import anyascii

# Short enough that the longest derived name stays within the 63 characters that C99 tells apart.
_LONGEST_NAME = 20
_LONGEST_STEM = 28
# Names that would hide the kernel's, the firmware's or a system's header, or that Windows gives to devices.
_TAKEN = re.compile(
    r"(pidnn|fmi)\w*|std(io|lib|int|def|arg|bool)|assert|ctype|errno|features|float|inttypes|limits|math|signal"
    r"|strings?|time|alloca|arduino|binary|new|print|stream|con|prn|aux|nul|(com|lpt)\d"
)


def identifier(name: str, fallback: str, longest: int) -> str:
    """Letters, digits and single underscores, starting with a letter."""
    plain = "_".join(re.findall("[A-Za-z0-9]+", anyascii(name)))
    return (plain if plain[:1].isalpha() else f"{fallback}_{plain}")[:longest].rstrip("_")


def export_name(name: str) -> str:
    """The name of an export's files, and the prefix of its symbols."""
    plain = identifier(name, "controller", _LONGEST_NAME).lower()
    return f"my_{plain}" if _TAKEN.fullmatch(plain) else plain


def stems(names: Iterable[str]) -> list[str]:
    """An identifier for each signal, distinct in any letter case.

    Code uses them only with a prefix or a suffix, so none can be a keyword of any vendor.
    """
    wanted = [identifier(name, "signal", _LONGEST_STEM) for name in names]
    reserved = {stem.lower() for stem in wanted}
    given: dict[str, str] = {}
    for stem in wanted:
        free, count = stem, 1
        while free.lower() in given or (count > 1 and free.lower() in reserved):
            count += 1
            free = f"{stem}_{count}"
        given[free.lower()] = free
    return list(given.values())


def one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


def comment(text: str) -> str:
    """ASCII that cannot open or close a comment, or form a trigraph, a line splice or a Siemens local name."""
    plain = one_line(anyascii(text)).replace("\\", "/")
    return re.sub(r"[/(](?=[*/])|\*(?=[/)])|\?(?=\?)|#|[*/(]$", r"\g<0> ", plain)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", one_line(text))


def decimal(value: float, precision: str) -> str:
    """The shortest digits that read back as `value`, always with a decimal point."""
    number = np.dtype(precision).type(value)
    if number == 0 or 1e-4 <= abs(number) < 1e7:
        return np.format_float_positional(number, trim="0")
    return np.format_float_scientific(number, trim="0", exp_digits=1)
