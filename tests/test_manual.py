"""The manual is true: its commands and snippets run, and its links lead somewhere.

Each page runs from top to bottom in a folder of its own, with one shell and one Python, as a reader would run it.

- A block whose first line is a comment that holds only a file name, such as `# oven.toml`, is written to that file.
- `<!-- not run: reason -->` just above a block leaves it out.
- `<!-- needs: program ... -->` just above a block names programs that it calls. The page skips there without them.
"""

import contextlib
import doctest
import inspect
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import needs
import pidnn

ROOT = needs.ROOT
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())

FILE_NAME = re.compile(r"(?:#|//|/\*) ([\w-]+\.[a-z]+)(?: \*/)?\n")
FIXED_PORT = re.compile(r"(?<=127\.0\.0\.1:)\d{4,5}\b")
PATIENCE = 180
# Each reads the path of a block, runs it with its output sent to stderr, and answers with an empty line.
INTERPRETERS = {
    "sh": ["bash", "-eo", "pipefail", "-c", 'while read -r _block; do source "$_block" </dev/null >&2; echo; done'],
    "python": [
        sys.executable,
        "-uc",
        "import os, sys\n"
        "done, names = os.dup(1), {'__name__': '__main__'}\n"
        "os.dup2(2, 1)\n"
        "for block in map(str.strip, sys.stdin):\n"
        "    exec(compile(open(block, 'rb').read(), block, 'exec'), names)\n"
        "    os.write(done, b'\\n')",
    ],
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@contextlib.contextmanager
def interpreter(language, folder, log):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "MPLBACKEND": "agg",
        "PYTEST_PLUGINS": "pidnn_hil.plugin",  # a tree that is only on the path has no entry point
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "bufsize": 0}
    with subprocess.Popen(
        INTERPRETERS[language], cwd=folder, env=environment, start_new_session=True, **pipes
    ) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def follow(page, scratch):
    """Do what the page says. Its fixed ports become free ones, so that pages can run side by side."""
    folder, log = scratch / "folder", scratch / "output.txt"
    if page.parent.parent.name == "examples":
        shutil.copytree(page.parent, folder)
    folder.mkdir(exist_ok=True)
    ports = defaultdict(free_port)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(log.open("ab"))
        running = {language: stack.enter_context(interpreter(language, folder, output)) for language in INTERPRETERS}
        parsed = tokens(page)
        for before, block in zip([None, *parsed], parsed, strict=False):
            note = before.content if before and before.type == "html_block" else ""
            if block.type != "fence" or "<!-- not run: " in note:
                continue
            for program in " ".join(re.findall(r"<!-- needs: (.*?) -->", note)).split():
                needs.tool(program)
            text = FIXED_PORT.sub(lambda port: ports[port[0]], block.content)
            if block.info != "sh" and (name := FILE_NAME.match(text)):
                (folder / name[1]).write_text(text, "utf-8")
            elif child := running.get(block.info):
                line, start = block.map[0] + 1, log.stat().st_size
                script = scratch / f"{page.stem}-{line}"
                script.write_text("\n" * line + text, "utf-8")  # so that errors give the page's line numbers
                child.stdin.write(f"{script}\n".encode())
                if not (select.select([child.stdout], [], [], PATIENCE)[0] and child.stdout.read(1)):
                    printed = log.read_bytes()[start:].decode(errors="replace")
                    pytest.fail(f"{page}:{line} failed:\n{text}\n{printed[-6000:]}", pytrace=False)


def anchors(page):
    """Those that GitHub gives to the headings."""
    parsed = tokens(page)
    titles = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in (child for block in tokens(page) for child in block.children or ()):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and not (url := urlsplit(address)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
                yield address


@each_page
def test_every_block_of_a_page_runs(page, tmp_path):
    needs.tool("bash")
    follow(page, tmp_path)


@each_page
def test_every_link_of_a_page_leads_somewhere(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize("name", pidnn.__all__)
def test_docstring_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(pidnn, name)
    module = inspect.getmodule(public)
    found = doctest.DocTestFinder().find(public, name, module, extraglobs={"pidnn": pidnn, "Path": Path})
    if inspect.isroutine(public):
        assert found[0].examples, "a public function needs an example"
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert sum(runner.run(test).failed for test in found) == 0


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "sh\nfalse | true", "sh\nsleep 900 &\nfalse", "python\n1 / 0"])
def test_a_block_that_fails_fails_its_page(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: it fails -->\n```sh\nfalse\n```\n\n```{block}\n```\n")
    with pytest.raises(pytest.fail.Exception, match=r"page\.md:6 failed"):
        follow(page, tmp_path)


def test_a_link_to_nowhere_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`, here\n\n[1](#a-title-here) [2](page.md#other) ![3](gone.png) [4](https://example.org)"
    )
    assert list(broken_links(page)) == ["page.md#other", "gone.png"]
