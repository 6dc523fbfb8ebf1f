from oktivo.core.checks import parse_tool


def tool(**fields):
    basics = {"toolName": "book", "toolDescription": "Books", "baseUrl": "https://example.com"}
    return parse_tool(basics | fields)
