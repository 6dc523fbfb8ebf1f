"""An OpenAPI document's way in: fetched, read in another process, and held until it is saved."""
