import html

from SimpleBADLib.reports.document import Bullets, Document, Heading, Paragraph, Table, as_html
from SimpleBADLib.reports.pdf import unprintable, write_pdf
from Testing.reports.checkers import text_in_pdf

TEXTS = ["Wałęsa żółć Nguyễn İş", "Βλάβη στο ημισφαίριο", "Очаг слева, ґ ђ ӓ", '<img src="x"/> &amp; <b> {{ 1 }}']


def test_any_latin_greek_or_cyrillic_text_stays_text_in_every_block_of_both_forms(tmp_path):
    blocks = [
        block
        for text in TEXTS
        for block in (Heading(text), Paragraph(text, text), Bullets([text], text), Table([text], [[text]]))
    ]
    write_pdf(tmp_path / "report.pdf", document := Document("A <report>", blocks))
    printed, page = text_in_pdf(tmp_path / "report.pdf"), as_html(document)
    assert [printed.count(text) for text in TEXTS] == [html.unescape(page).count(text) for text in TEXTS] == [7] * 4
    assert "<img" not in page and not unprintable("\n".join(TEXTS)) and unprintable("病変")


def test_text_and_tables_of_any_length_run_over_pages_whole(tmp_path):
    words = " ".join(f"word{index}" for index in range(1500))
    rows = [["1", words, "x" * 400], *([str(number), "Right", "deep"] for number in range(2, 201))]
    write_pdf(tmp_path / "report.pdf", Document("Report", [Paragraph(words), Table(["No.", "Place", "Where"], rows)]))
    printed = text_in_pdf(tmp_path / "report.pdf")
    assert printed.count("word1499") == 2 and "200 Right deep" in printed and "Page 3" in printed
