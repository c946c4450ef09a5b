"""Roles are enforced once, in the operations, and pages and routes cannot bypass them."""

import ast
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import keyatlas
from keyatlas.core.errors import ForbiddenError
from keyatlas.core.permissions import Actor, Role, get_allowed_roles

ROOT = Path(keyatlas.__file__).parent.parent
STATE_PARAMETERS = {"context", "cursor", "unit_of_work", "config"}
# They run before there is an actor.
UNGUARDED_MODULES = {
    "keyatlas.features.challenge.answering",
    "keyatlas.features.auth.oidc",
    "keyatlas.features.auth.sign_in",
    "keyatlas.features.auth.sso_config",
    "keyatlas.features.auth.sso_sign_in",
}
AUDITOR_EVENT_KINDS = {"AuditKind.ANNOTATION", "AuditKind.EXPORT"}
OPERATIONS_BY_RESTRICTED_ROLE = {
    Role.AGENT: "submit_login record_heartbeat read_password start_challenge read_challenge",
    Role.WALL: "get_last_login_seq read_atlas read_metrics read_summary read_updates",
    Role.ENROLLEE: "add_repetition create_device_token export_own_data read_enrolment "
    "read_own_map set_consent read_password",
}


@pytest.fixture(scope="module")
def operations():
    modules = pkgutil.walk_packages(keyatlas.__path__, "keyatlas.")
    return [
        function
        for module in (import_module(each.name) for each in modules)
        for function in vars(module).values()
        if inspect.isfunction(function)
        and function.__module__ == module.__name__
        and get_allowed_roles(function)
    ]


def parse_files(*patterns):
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    return {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in paths}


def iter_imported_feature_objects(tree):
    """Yield what `tree` imports from a feature, and the attributes that it reads from those."""
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("keyatlas.features"):
            for alias in node.names:
                imported[alias.asname or alias.name] = pkgutil.resolve_name(
                    f"{node.module}.{alias.name}"
                )
    yield from imported.values()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield getattr(imported.get(node.value.id), node.attr, None)


def find_audit_kinds(function, visited):
    """Return the kinds of audit event that `function` or anything it calls can write."""
    function = inspect.unwrap(function)
    if function in visited or not function.__module__.startswith("keyatlas."):
        return set()
    visited.add(function)
    kinds = set()
    for node in ast.walk(ast.parse(inspect.getsource(function))):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".add_audit_event"):
            kinds.add(ast.unparse(node.args[0]))
        if isinstance(node, ast.Name) and inspect.isfunction(function.__globals__.get(node.id)):
            kinds |= find_audit_kinds(function.__globals__[node.id], visited)
    return kinds


def find_writable_audit_kinds(operations, role):
    permitted = (each for each in operations if role in get_allowed_roles(each))
    return set().union(*(find_audit_kinds(each, set()) for each in permitted))


def test_pages_and_routes_call_only_guarded_functions():
    trees = parse_files(
        "dashboard/**/*.py", "keyatlas/features/*/routes.py", "keyatlas/features/*/routes/*.py"
    )
    called = {
        function
        for tree in trees.values()
        for function in iter_imported_feature_objects(tree)
        if inspect.isfunction(function)
        and function.__module__ not in UNGUARDED_MODULES
        and not STATE_PARAMETERS.isdisjoint(inspect.signature(function).parameters)
    }

    assert len(called) > 50
    assert [function.__name__ for function in called if not get_allowed_roles(function)] == []


def test_pages_do_not_access_application_context():
    paths = {
        path.as_posix()
        for path, tree in parse_files("dashboard/**/*.py").items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and node.attr in ("context", "get_context")
        and ast.unparse(node.value) != "st"
    }

    # These two pass it to an operation.
    assert paths == {"dashboard/session.py", "dashboard/components/downloads.py"}


def test_operation_rejects_other_roles_before_using_context(operations):
    assert len(operations) > 100
    for operation in operations:
        for role in set(Role) - get_allowed_roles(operation):
            with pytest.raises(ForbiddenError, match=f"The {role} role may not"):
                operation(None, Actor("someone", role))


@pytest.mark.parametrize("role", OPERATIONS_BY_RESTRICTED_ROLE)
def test_restricted_role_has_only_listed_operations(operations, role):
    permitted = {each.__name__ for each in operations if role in get_allowed_roles(each)}

    assert permitted == set(OPERATIONS_BY_RESTRICTED_ROLE[role].split())


def test_auditor_writes_only_annotations_and_exports(operations):
    assert find_writable_audit_kinds(operations, Role.AUDITOR) == AUDITOR_EVENT_KINDS


def test_analyst_writes_reviews_but_no_administration(operations):
    kinds = find_writable_audit_kinds(operations, Role.ANALYST)

    assert kinds > AUDITOR_EVENT_KINDS | {"AuditKind.REVIEW"}
    assert kinds.isdisjoint({"AuditKind.SETTINGS", "AuditKind.ACCOUNT", "AuditKind.ERASURE"})
