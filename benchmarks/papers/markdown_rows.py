"""The papers' tables are printed as Markdown."""


def line(*cells, heading=False):
    print("|", " | ".join(cells), "|", flush=True)
    if heading:
        print("|---" * len(cells) + "|")
