"""Tools from what people already have: a cURL command, or an OpenAPI document."""

from oktivo.core.importers.curl.command import CurlImport, import_curl
from oktivo.core.importers.openapi.operations import (
    ConvertedOperation,
    OpenApiImport,
    import_openapi,
)
from oktivo.core.importers.samples import Sample, parameterize, sample_values

__all__ = [
    "ConvertedOperation",
    "CurlImport",
    "OpenApiImport",
    "Sample",
    "import_curl",
    "import_openapi",
    "parameterize",
    "sample_values",
]
