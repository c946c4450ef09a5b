"""SCIM 2.0 operations on users. They take and return JSON objects as RFC 7644 defines them."""

import json
import re
from dataclasses import replace
from typing import Any

lazy from scim2_models import Context, ListResponse, Meta, PatchOp, SearchRequest

from keyatlas.core.config_snapshot import ConfigSnapshot
from keyatlas.core.context import AppContext
from keyatlas.core.errors import InvalidInputError, NotFoundError
from keyatlas.core.names import normalise_name
from keyatlas.core.permissions import PROVISIONERS, Actor, operation
from keyatlas.features.directory.lifecycle import DirectoryWriter, format_leaver_name, get_entry
from store import directory_entries
from store.database import Cursor
from store.directory_entries import DirectoryEntry
lazy from keyatlas.features.directory import schemas

USERS_PATH = "/api/v1/scim/v2/Users"
# The filters that a directory sends before each change. They are answered without building a
# resource for every user.
_EQUALITY_FILTER = re.compile(r'(userName|externalId) eq "([^"\\]*)"', re.IGNORECASE)

type Json = dict[str, Any]


@operation(PROVISIONERS)
def get_discovery_document(
    context: AppContext, actor: Actor, endpoint: str, resource_id: str | None = None
) -> Json:
    """Return `ServiceProviderConfig`, or one or all of the `Schemas` or `ResourceTypes`."""
    if (endpoint, resource_id) == ("ServiceProviderConfig", None):
        return schemas.SERVICE_PROVIDER_CONFIG.model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE)
    provider = schemas.PROVIDER
    collections: dict[str, Any] = {
        "Schemas": provider.schemas,
        "ResourceTypes": provider.resource_types,
    }
    resources = collections.get(endpoint, ())
    documents = [each.model_dump(scim_ctx=Context.RESOURCE_QUERY_RESPONSE) for each in resources]
    if documents and resource_id is None:
        return _build_list_response(documents, len(documents), start_index=1)
    if document := next((each for each in documents if each["id"] == resource_id), None):
        return dict(document)
    raise NotFoundError("There is no such SCIM resource. Only Users are provisioned.")


@operation(PROVISIONERS)
def search_users(context: AppContext, actor: Actor, parameters: Json) -> Json:
    """Return one page of the users that match the query or search request `parameters`."""
    request = _parse_search_request(parameters)
    config = context.config
    with context.database.read() as cursor:
        stored = directory_entries.load_entries_by_user(cursor)
    entries = [get_entry(config, stored, user.id) for _, user in config.users_by_name]
    entries = [entry for entry in entries if not entry.is_deleted]
    if match := _EQUALITY_FILTER.fullmatch(str(request.filter)):
        attribute, value = match[1].lower(), match[2]
        if attribute == "externalid":
            entries = [entry for entry in entries if entry.external_id == value]
        else:
            key = normalise_name(value)
            user_ids = {user.id for name, user in config.users_by_name if name == key}
            entries = [entry for entry in entries if entry.user_id in user_ids]
    elif request.filter:
        entries = [each for each in entries if request.filter.match(_to_resource(config, each))]
    offset = request.start_index_0 or 0
    count = min(
        schemas.MAX_PAGE_SIZE if request.count is None else request.count, schemas.MAX_PAGE_SIZE
    )
    page = [_serialise(config, entry, request) for entry in entries[offset : offset + count]]
    return _build_list_response(page, len(entries), offset + 1)


@operation(PROVISIONERS)
def read_user(context: AppContext, actor: Actor, scim_id: str, parameters: Json) -> Json:
    """Return the user `scim_id`, with the attributes that the query `parameters` select."""
    config = context.config
    with context.database.read() as cursor:
        entry = _get_entry(cursor, config, scim_id)
    return _serialise(config, entry, _parse_search_request(parameters))


@operation(PROVISIONERS)
def create_user(context: AppContext, actor: Actor, body: Json) -> Json:
    """Create and return a user. Raise `ConflictError` if the name is in use.

    A deleted user is restored, with their profile, only if name and `externalId` both match.
    Otherwise the name now means somebody else, and the deleted user is renamed.
    """
    resource = _parse_user(body, Context.RESOURCE_CREATION_REQUEST)
    name = resource.user_name or ""
    with context.begin_unit_of_work(actor) as unit_of_work:
        writer, user = DirectoryWriter(context, unit_of_work), context.config.find_user(name)
        former = directory_entries.find_user_entry(unit_of_work.cursor, user.id) if user else None
        former = former if former and former.is_deleted else None
        if former and resource.external_id and former.external_id == resource.external_id:
            entry = replace(former, is_deleted=False)
        else:
            if former:
                writer.rename_users({former.user_id: format_leaver_name(name, former)})
            [entry] = writer.create_users([name])
        entry = writer.save_entry(_with_attributes(entry, resource))
    return _serialise(context.config, entry)


@operation(PROVISIONERS)
def update_user(
    context: AppContext, actor: Actor, scim_id: str, body: Json, *, is_patch: bool
) -> Json:
    """Apply a PATCH or PUT `body` to the user `scim_id`, and return the user."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        config, writer = context.config, DirectoryWriter(context, unit_of_work)
        entry = _get_entry(unit_of_work.cursor, config, scim_id)
        if is_patch:
            resource = _to_resource(config, entry)
            patch = PatchOp[schemas.User].model_validate(
                body, scim_ctx=Context.RESOURCE_PATCH_REQUEST, scim_policy=schemas.POLICY
            )
            patch.patch(resource, schemas.POLICY)
        else:
            resource = _parse_user(body, Context.RESOURCE_REPLACEMENT_REQUEST)
        if resource.user_name != config.names[entry.user_id]:
            writer.rename_users({entry.user_id: resource.user_name or ""})
        entry = writer.save_entry(_with_attributes(entry, resource))
    return _serialise(context.config, entry)


@operation(PROVISIONERS)
def delete_user(context: AppContext, actor: Actor, scim_id: str) -> None:
    """Make the user `scim_id` a leaver whom SCIM no longer lists."""
    with context.begin_unit_of_work(actor) as unit_of_work:
        entry = _get_entry(unit_of_work.cursor, context.config, scim_id)
        DirectoryWriter(context, unit_of_work).save_entry(replace(entry, is_deleted=True))


def _get_entry(cursor: Cursor, config: ConfigSnapshot, scim_id: str) -> DirectoryEntry:
    entry = directory_entries.find_entry(cursor, scim_id) if scim_id.isalnum() else None
    if entry is None and scim_id in config.users:
        entry = directory_entries.find_user_entry(cursor, scim_id) or get_entry(config, {}, scim_id)
    if entry is None or entry.is_deleted or entry.user_id not in config.users:
        raise NotFoundError(f"There is no user with the id {scim_id!r}.")
    return entry


def _parse_user(body: Json, scim_context: Context) -> schemas.User:
    # Directories list extension schemas whose attributes are ignored.
    body = body | {"schemas": [schemas.User.__schema__]}
    return schemas.User.model_validate(body, scim_ctx=scim_context, scim_policy=schemas.POLICY)


def _parse_search_request(parameters: Json) -> SearchRequest[schemas.User]:
    return SearchRequest[schemas.User].model_validate(parameters, scim_policy=schemas.POLICY)


def _with_attributes(entry: DirectoryEntry, resource: schemas.User) -> DirectoryEntry:
    if not (resource.external_id or "").isprintable():
        raise InvalidInputError(f"externalId {resource.external_id!r} has a control character.")
    emails = resource.model_dump().get("emails")
    return replace(
        entry,
        external_id=resource.external_id,
        emails_json=json.dumps(emails) if emails else None,
        is_active=resource.active,
    )


def _to_resource(config: ConfigSnapshot, entry: DirectoryEntry) -> schemas.User:
    return schemas.User(
        id=entry.id,
        external_id=entry.external_id,
        user_name=config.names[entry.user_id],
        active=entry.is_active,
        emails=json.loads(entry.emails_json or "null"),
        meta=Meta(
            resource_type="User",
            created=config.users[entry.user_id].created_at,
            last_modified=entry.modified_at,
            location=f"{config.settings.public_url}{USERS_PATH}/{entry.id}",
        ),
    )


def _serialise(
    config: ConfigSnapshot,
    entry: DirectoryEntry,
    request: SearchRequest[schemas.User] | None = None,
) -> Json:
    return _to_resource(config, entry).model_dump(
        scim_ctx=Context.RESOURCE_QUERY_RESPONSE, response_parameters=request
    )


def _build_list_response(page: list[Json], total_count: int, start_index: int) -> Json:
    return {
        "schemas": [ListResponse.__schema__],
        "totalResults": total_count,
        "startIndex": start_index,
        "itemsPerPage": len(page),
        "Resources": page,
    }
