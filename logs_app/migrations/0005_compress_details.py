"""Adds a column, and rewrites no row: earlier rows keep their text until they are purged."""

from django.db import migrations, models

import oktivo.db.fields


class Migration(migrations.Migration):
    dependencies = [
        ("logs_app", "0004_callers_of_calls"),
        # It masks the logs by the field's earlier name.
        ("tools_app", "0005_move_clear_credentials"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("calllog", "detail", "plain_detail"),
                migrations.AlterField(
                    "calllog",
                    "plain_detail",
                    oktivo.db.fields.JsonTextField(db_column="detail", default=dict),
                ),
            ]
        ),
        migrations.AddField("calllog", "packed_detail", models.BinaryField(null=True)),
    ]
