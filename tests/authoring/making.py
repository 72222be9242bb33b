from bylgja.authoring.new.command import propose, save


def new(*arguments, **options):
    """Propose a config and write it, as `bylgja new` does."""
    config = propose(*arguments, **options)
    save(config)
    return config
