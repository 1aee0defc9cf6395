import pytest
from pages import NotesPage
from playwright.sync_api import Page, expect


@pytest.mark.reproseed
def test_undo_restores_a_note(page: Page):
    notes = NotesPage(page)
    notes.open()
    notes.set_theme("Dark")
    notes.add("Buy milk")
    notes.add("Call mum")
    expect(notes.items).to_have_count(3)
    notes.delete("Buy milk")
    expect(notes.items).to_have_count(2)
    notes.undo()
    notes.toggle_sidebar()
    expect(notes.note("Buy milk")).to_be_visible()
