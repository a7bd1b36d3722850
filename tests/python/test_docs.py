import re

import pytest
from support import PAGES, code_blocks, run_python


def python_of(page):
    return "\n".join(code_blocks(page, "python"))


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page):
    code = python_of(page)
    shown = re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE)
    assert shown or "assert" in code
    # Only our own results are compared: how wrong stock is depends on its BLAS.
    assert run_python(code).stdout.splitlines()[-1:] == shown[-1:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)[ )]", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
