from django.db import models


class Customer(models.Model):
    name = models.CharField(max_length=80)
    city = models.CharField(max_length=80, blank=True)

    def __str__(self):
        return self.name


class Invoice(models.Model):
    number = models.CharField(max_length=20, unique=True)
    customer = models.ForeignKey(Customer, models.SET_NULL, null=True, blank=True)
    notes = models.CharField(max_length=200, blank=True)
    paid = models.BooleanField(default=False)
    total = models.DecimalField(max_digits=8, decimal_places=2, default=0, editable=False)

    def __str__(self):
        return self.number

    def update_total(self):
        self.total = sum(line.amount for line in self.lines.all())
        self.save(update_fields=["total"])


class Line(models.Model):
    invoice = models.ForeignKey(Invoice, models.CASCADE, related_name="lines")
    description = models.CharField(max_length=80)
    amount = models.DecimalField(max_digits=8, decimal_places=2)

    def __str__(self):
        return self.description
