"""The bug is here, not in Django: the total is added up before the inline lines are saved.

The admin calls save_model() first and save_related() second, so the stored total lags one save behind
the lines. FIXED=1 adds it up again once they are saved.
"""

import os

from django.contrib import admin

from .models import Customer, Invoice, Line


@admin.register(Customer)
class CustomerAdmin(admin.ModelAdmin):
    list_display = ("name", "city")


class LineInline(admin.TabularInline):
    model = Line
    extra = 0


@admin.register(Invoice)
class InvoiceAdmin(admin.ModelAdmin):
    list_display = ("number", "customer", "line_count", "total", "paid")
    search_fields = ("number",)
    ordering = ("number",)
    inlines = (LineInline,)
    actions = ("mark_paid",)

    @admin.display(description="lines")
    def line_count(self, invoice):
        return invoice.lines.count()

    @admin.action(description="Mark as paid")
    def mark_paid(self, request, queryset):
        self.message_user(request, f"{queryset.update(paid=True)} marked as paid.")

    def save_model(self, request, obj, form, change):
        super().save_model(request, obj, form, change)
        obj.update_total()

    def save_related(self, request, form, formsets, change):
        super().save_related(request, form, formsets, change)
        if os.environ.get("FIXED"):
            form.instance.update_total()
