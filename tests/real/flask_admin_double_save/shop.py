"""Glue only: two models on stock Flask-Admin views, CSRF on, a session login.

SAVE_MS (default 300) stands in for sending an order confirmation. FIXED=1 adds a submit-once guard.
"""

import os
import secrets
import time
import uuid

from flask import Flask, redirect, request, session
from flask_admin import Admin
from flask_admin.contrib.sqla import ModelView
from flask_admin.form import SecureForm
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.orm import configure_mappers

db = SQLAlchemy()
GUARD = "<script>let sent=false;$('form.admin-form').on('submit',()=>{if(sent)return false;sent=true})</script></body>"


class Customer(db.Model):
    id = db.Column(db.String(36), primary_key=True, default=lambda: str(uuid.uuid4()))
    name = db.Column(db.String(80), nullable=False)
    email = db.Column(db.String(120), nullable=False, unique=True)
    city = db.Column(db.String(80))

    def __str__(self):
        return self.name


class Order(db.Model):
    id = db.Column(db.String(36), primary_key=True, default=lambda: str(uuid.uuid4()))
    customer_id = db.Column(db.ForeignKey("customer.id"), nullable=False)
    customer = db.relationship(Customer)
    reference = db.Column(db.String(40), nullable=False)
    quantity = db.Column(db.Integer)
    gift = db.Column(db.Boolean)
    notes = db.Column(db.Text)


class View(ModelView):
    form_base_class = SecureForm

    def is_accessible(self):
        return "user" in session

    def inaccessible_callback(self, name, **kwargs):
        return redirect("/login")


class CustomerView(View):
    column_searchable_list = ["name"]  # noqa: RUF012


class OrderView(View):
    def after_model_change(self, form, model, is_created):
        time.sleep(int(os.environ.get("SAVE_MS", "300")) / 1000)


def create_app(db_path):
    app = Flask(__name__)
    app.config.update(SECRET_KEY=secrets.token_hex(), SQLALCHEMY_DATABASE_URI=f"sqlite:///{db_path}")
    db.init_app(app)
    configure_mappers()
    admin = Admin(app, name="Shop", template_mode="bootstrap4")
    admin.add_view(CustomerView(Customer, db.session))
    admin.add_view(OrderView(Order, db.session))

    @app.route("/login", methods=["GET", "POST"])
    def login():
        if request.form.get("password") == "test-only":
            session["user"] = request.form["username"]
            return redirect("/admin/")
        return (
            "<form method=post><label>Username <input name=username></label>"
            "<label>Password <input name=password type=password></label><button>Log in</button></form>"
        )

    @app.after_request
    def fix(response):
        if os.environ.get("FIXED") and response.mimetype == "text/html" and not response.direct_passthrough:
            response.set_data(response.get_data(as_text=True).replace("</body>", GUARD))
        return response

    return app
