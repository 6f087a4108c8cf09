"""The law: its C source, its weights and its anti-windup."""

from pathlib import Path

C_SOURCES = Path(__file__).parent / "c"
