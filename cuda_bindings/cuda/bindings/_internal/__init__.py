"""The machinery behind the public modules. Some clients import a few names from here."""
