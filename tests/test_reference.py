"""The generated pages in docs/ say what the code says."""

from scripts import reference


def test_the_generated_pages_are_up_to_date():
    stale = [
        name
        for name, text in reference.pages().items()
        if (reference.DOCS / name).read_text("utf-8") != text
    ]
    assert not stale, f"run `{reference.COMMAND}` and commit the pages that it writes"
