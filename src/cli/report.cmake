# Joins the report's page and script, and writes their bytes as a C initialiser for report.c.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.html report.js)
file(READ report.html report_page)
file(READ report.js report_script)
string(REPLACE "@SCRIPT@" "${report_script}" report_page "${report_page}")
string(HEX "${report_page}" report_page)
string(REGEX REPLACE "(..)" "0x\\1,\n" report_page "${report_page}")
file(CONFIGURE OUTPUT report_page.inc CONTENT "${report_page}")
