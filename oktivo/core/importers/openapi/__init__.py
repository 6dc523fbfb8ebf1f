"""An OpenAPI document's operations as tools."""
