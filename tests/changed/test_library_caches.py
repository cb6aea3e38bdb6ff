"""A library that calls the project's code can keep the result for later tests."""

import pytest

CALLBACKS = """
    def lazy(): return 1
    def held(): return 1
    def own(): return 1
    def direct(): return 1
"""


@pytest.mark.interpreter
def test_a_result_counts_for_every_test_only_if_an_older_object_keeps_it(changed):
    changed.project.env["PYTHONPATH"] += f":{changed.project.path / 'site-packages'}"
    changed.project.write(
        "site-packages/library.py",
        """
        class Lazy:
            def __init__(self, make): self.make, self.value = make, None
            def get(self):
                if self.value is None:
                    self.value = self.make()
                return self.value
            def call(self, function): return function()
        """,
    )
    everything = changed.write(
        work=CALLBACKS,
        test_it="""
            import library, work
            shared = library.Lazy(lambda: work.lazy())
            def test_unit(): work.lazy()
            def test_first(): shared.get()
            def test_second(): shared.get()
            kept = None
            def holder():
                global kept
                kept = kept or library.Lazy(work.held)
                return kept
            def test_held(): holder().get()
            def test_held_again(): holder().get()
            def test_own(): library.Lazy(work.own).get()
            def test_direct(): shared.call(work.direct)
        """,
    ).run()
    held = ("held", {"held", "held_again"})
    for name, expected in [("lazy", everything), held, ("own", {"own"}), ("direct", {"direct"})]:
        changed.edit("work.py", f"{name}(): return 1", f"{name}(): return 2")
        assert changed.run() == expected


@pytest.mark.needs("plugins")
def test_django_and_jinja(changed):
    changed.project.write("templates/page.html", "{% load work %}{% tag %}")
    changed.write(
        work="""
            from django import http, template, urls
            register = template.Library()
            @register.tag
            def tag(parser, token): return template.base.TextNode("tag 1")
            def lazy(): return "lazy 1"
            def constant(text): return "filter 1"
            class Validator:
                def __init__(self): self.text = "validator 1"
                def validate(self, password, user): pass
            def view(request): return http.HttpResponse("view 1")
            urlpatterns = [urls.path("", view)]
        """,
        conftest="""
            import django, django.conf
            django.conf.settings.configure(
                ALLOWED_HOSTS=["*"], ROOT_URLCONF="work",
                AUTH_PASSWORD_VALIDATORS=[{"NAME": "work.Validator"}],
                TEMPLATES=[{
                    "BACKEND": "django.template.backends.django.DjangoTemplates",
                    "DIRS": ["templates"], "OPTIONS": {"libraries": {"work": "work"}},
                }],
            )
            django.setup()
        """,
        test_it="""
            import jinja2, work
            from django.contrib.auth.password_validation import validate_password
            from django.template.loader import render_to_string
            from django.test import Client
            from django.utils.functional import SimpleLazyObject
            lazy = SimpleLazyObject(work.lazy)
            jinja = jinja2.Environment(loader=jinja2.DictLoader({"page": "{{ 'a'|constant }}"}))
            jinja.filters["constant"] = work.constant
            @pytest.mark.parametrize("n", range(2))
            def test_cached(n):
                str(lazy), validate_password(""), render_to_string("page.html")
                jinja.get_template("page").render()
            def test_view(): assert Client().get("/").status_code == 200
        """,
    )
    everything = changed.run()
    for name in ("tag", "lazy", "filter", "validator"):
        assert changed.edit("work.py", f"{name} 1", f"{name} 2").run() == everything, name
    assert changed.edit("work.py", "view 1", "view 2").run() == {"view"}
