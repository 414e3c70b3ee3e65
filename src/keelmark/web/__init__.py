"""The local page that `keelmark ui` serves. It calls the library and renders what comes back.

`server` listens, `guard` turns away whatever is not the user's own page, and `app` routes the rest to
one module of `views` for each tab. A view takes a `Visit` and fills a template.
"""
