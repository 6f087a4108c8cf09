"""The law: its C source, its weights and its anti-windup."""
