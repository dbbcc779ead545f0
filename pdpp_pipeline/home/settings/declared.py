"""The settings that a manifest declares, in all the places where real manifests do."""

from collections.abc import Iterator
from typing import Any

from pdpp_pipeline.protocol.manifest import Manifest
from pdpp_pipeline.protocol.schemas import Json


def properties(schema: Json | None) -> dict[str, Json]:
    return {
        k: v if isinstance(v, dict) else {} for k, v in (schema or {}).get("properties", {}).items()
    }


def is_secret(schema: Json) -> bool:
    return schema.get("format") == "password" or schema.get("writeOnly") is True


def secret_names(manifest: Manifest) -> set[str]:
    """Options and variables whose values are secrets."""
    schemas = properties(manifest.options_schema) | properties(manifest.credentials_schema)
    names = {name for name, schema in schemas.items() if is_secret(schema)}
    captured = (field for field in _captured_fields(manifest) if field.get("secret"))
    return names | {name for field in captured for name in _names(field.get("env"))}


def variable_names(manifest: Manifest) -> set[str]:
    """The environment variables that the connector says it reads."""
    paths = manifest.requirements.local_paths
    sources = [
        list(properties(manifest.credentials_schema)),
        [
            v.get("name") if isinstance(v, dict) else v
            for v in manifest.requirements.environment_variables
        ],
        paths.get("home_env_override"),
        [path.get("env_override") for path in _objects(paths.get("paths"))],
        [
            tool.detect.executable_env_override
            for tool in manifest.requirements.external_tools
            if tool.detect
        ],
        import_folder_variable(manifest),
        _at(manifest.capabilities, "auth", "required"),
        *(field.get("env") for field in _captured_fields(manifest)),
    ]
    return {name for source in sources for name in _names(source)}


def import_folder_variable(manifest: Manifest) -> str | None:
    return next(_names(_at(manifest.setup, "manual_or_upload", "import_dir_env_var")), None)


def path_options(manifest: Manifest) -> list[str]:
    options = properties(manifest.options_schema)
    return [name for name, schema in options.items() if schema.get("format") == "path"]


def signs_in_with_password(manifest: Manifest) -> bool:
    """As opposed to a token or an app password, which no number of tries locks out."""
    names = [*properties(manifest.credentials_schema), *secret_names(manifest)]
    posture = _at(manifest.capabilities, "refresh_policy", "interaction_posture")
    if kind := _at(manifest.setup, "credential_capture", "kind"):
        return "password" in str(kind) and kind != "app_password"
    return posture in ("credentials", "otp_likely") or any(
        "password" in name.lower() and "app_password" not in name.lower() for name in names
    )


def _captured_fields(manifest: Manifest) -> list[Json]:
    return _objects(_at(manifest.setup, "credential_capture", "fields"))


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value if isinstance(value, list) else ():
        yield from _names(item)
