from django.db import migrations, models

import oktivo.connections.encryption


class Migration(migrations.Migration):
    dependencies = [
        ("console", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="DigestKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_key", oktivo.connections.encryption.SealedField()),
            ],
        ),
        migrations.DeleteModel(
            name="SecretKeyMark",
        ),
    ]
