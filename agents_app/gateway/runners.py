from agents_app.gateway.doors import Door

DOORS: list[Door] = []
