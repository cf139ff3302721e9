# Runs a job on a motes server. It needs the packages curl and jsonlite; docs/r.md shows it in use.

motes_request <- function(server, method, route, body = NULL) {
  handle <- curl::new_handle(customrequest = method, followlocation = FALSE)
  access <- if (nzchar(server$token)) list(Authorization = paste("Bearer", server$token))
  curl::handle_setheaders(handle, .list = c(list("Content-Type" = "application/json"), access))
  if (!is.null(body)) curl::handle_setopt(handle, postfields = body)
  reply <- curl::curl_fetch_memory(paste0(sub("/$", "", server$url), route), handle)
  if (!identical(reply$type, "application/json")) {
    stop(server$url, " answered ", reply$status_code, " and no JSON; is it a motes server?", call. = FALSE)
  }
  text <- rawToChar(reply$content)
  Encoding(text) <- "UTF-8"
  # jsonlite reads a number too large for a double as infinite.
  record <- jsonlite::parse_json(gsub("\"-inf\"", "-1e999", text, fixed = TRUE), simplifyVector = TRUE)
  error <- record$error
  if (!is.null(error)) stop(errorCondition(error$message, code = error$code, class = "motes_error"))
  record
}

# jsonlite would write a date-time on its local clock and in whole seconds, and cannot write a duration.
motes_convert_times <- function(value) {
  if (inherits(value, "POSIXt")) {
    # `%OS6` truncates, so half a microsecond is added to round.
    format(as.POSIXct(value) + 5e-7, "%Y-%m-%dT%H:%M:%OS6Z", tz = "UTC")
  } else if (inherits(value, "difftime")) {
    as.numeric(value, units = "days")
  } else if (is.list(value)) {
    lapply(value, motes_convert_times)
  } else {
    value
  }
}

motes_encode <- function(job) {
  job <- motes_convert_times(job)
  # R cannot tell a number from a list of one, so what must be a list is marked.
  for (name in intersect(names(job), c("data", "inputs", "batch", "parameter_draws"))) {
    if (is.list(job[[name]])) job[[name]] <- lapply(job[[name]], I)
  }
  for (name in intersect(names(job), c("quantiles", "keep"))) job[[name]] <- I(job[[name]])
  for (name in intersect(names(job), c("params", "columns", "start"))) job[[name]] <- as.list(job[[name]])
  jsonlite::toJSON(job, auto_unbox = TRUE, digits = I(17), na = "string")
}

# The result of `task`, as a list. `model` is the model's text or its lines, and `...` are the job's other fields.
motes <- function(task, model, ...,
                  url = Sys.getenv("MOTES_URL", "http://127.0.0.1:8080"), token = Sys.getenv("MOTES_TOKEN")) {
  server <- list(url = url, token = token)
  job <- Filter(length, list(task = task, model = paste(model, collapse = "\n"), ...))
  record <- motes_request(server, "POST", "/v1/jobs", motes_encode(job))
  route <- paste0("/v1/jobs/", record$id)
  # After an interrupt, nobody waits for the job.
  on.exit(if (record$status != "succeeded") try(motes_request(server, "POST", paste0(route, "/cancel")), silent = TRUE))
  while (record$status != "succeeded") record <- motes_request(server, "GET", paste0(route, "?wait=1"))
  for (text in record$result$warnings) warning(text, call. = FALSE)
  record$result
}
