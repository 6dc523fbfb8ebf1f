"""An organization's setup as one document: exporting it, and applying one."""
