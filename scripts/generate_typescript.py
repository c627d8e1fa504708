"""Write the TypeScript client's types, from the parts of the OpenAPI document that it uses."""

import json
import os
import re
import subprocess
from typing import Any

import django
from django.utils.module_loading import import_string

from scripts.prepare_programs import CLIENT_JS, path_with_node

TYPES = CLIENT_JS / "src/openapi.ts"
# Each call of `Transport.request` names its route, and so decides what is generated.
_CALL = re.compile(r'request\(\s*"(get|post|put)",\s*"(/[^"]*)"')
_REFERENCE = re.compile(r'"#/components/schemas/([^"]+)"')


def generate() -> str:
    document = json.loads(json.dumps(import_string("escalations.api.api").get_openapi_schema()))
    source = "".join(path.read_text() for path in (CLIENT_JS / "src").rglob("*.ts"))
    paths: dict[str, Any] = {}
    for method, route in sorted(set(_CALL.findall(source))):
        paths.setdefault(route, {})[method] = document["paths"][f"/api/v1{route}"][method]
    schemas, used = document["components"]["schemas"], set()
    while new := set(_REFERENCE.findall(json.dumps([paths, *(schemas[name] for name in used)]))) - used:
        used |= new
    excerpt = {
        "openapi": document["openapi"],
        "info": document["info"],
        "paths": paths,
        "components": {"schemas": {name: schemas[name] for name in sorted(used)}},
    }
    return subprocess.run(
        ["node", CLIENT_JS / "scripts/generate.ts"],
        input=json.dumps(excerpt),
        env=os.environ | {"PATH": path_with_node()},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "loose_ends.config.settings"
    # Given a key, the settings create no data directory.
    os.environ.setdefault("LOOSE_ENDS_SECRET_KEY", "a-key-that-only-the-generator-sees")
    django.setup()
    TYPES.write_text(generate())
