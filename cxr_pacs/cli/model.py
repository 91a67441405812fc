"""`cxr-pacs model`."""

import typer

from cxr_pacs.cli import model_check, model_make, model_show, screen

app = typer.Typer(help="Inspect, measure and improve models.", no_args_is_help=True, rich_markup_mode=None)
app.command()(model_show.show)
app.command()(model_make.train)
app.command()(screen.train_screen)
app.command()(model_check.evaluate)
app.command()(model_check.calibrate)
app.command()(model_make.adapt)
app.command("import")(model_make.import_)
app.command()(model_check.check_maps)
