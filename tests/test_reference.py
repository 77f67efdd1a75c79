from docs.make_reference import PAGE, entries


def test_the_reference_has_every_public_name_with_its_arguments():
    page = PAGE.read_text("utf-8")
    missing = [heading for heading, _ in entries() if heading not in page]
    assert not missing, "docs/reference.md is out of date. Run: python docs/make_reference.py"
