<?php
// Debian's WordPress with no web server: `php wordpress.php` installs a site, and `php -S` serves it.
define('ABSPATH', getenv('WORDPRESS') . '/');
define('DB_HOST', 'localhost:' . getenv('MARIADB_SOCKET'));
define('DB_NAME', 'wordpress');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', getenv('SITE_URL'));
define('WP_SITEURL', WP_HOME);
define('WP_ENVIRONMENT_TYPE', 'local');  // Allows application passwords over HTTP.
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
$table_prefix = 'wp_';

function wp_mail() { return true; }

if (PHP_SAPI !== 'cli') {
    $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
    require ABSPATH . 'wp-settings.php';
    wp();
    exit('<!doctype html><title>A page of the site</title>');
}

(new mysqli('localhost', DB_USER, '', '', 0, getenv('MARIADB_SOCKET')))->query('CREATE DATABASE wordpress');
define('WP_INSTALLING', true);
require ABSPATH . 'wp-settings.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';
// The installer would request the site, to test its permalinks.
add_filter('pre_http_request', fn() => new WP_Error('offline'));
wp_install('Test site', 'admin', 'admin@example.com', false, '', wp_generate_password());
update_option('timezone_string', 'America/Los_Angeles');
$secrets = [];
foreach (['admin' => null, 'author' => 'author'] as $name => $role) {
    $id = $role ? wp_insert_user(['user_login' => $name, 'user_pass' => wp_generate_password(), 'role' => $role]) : 1;
    [$password] = WP_Application_Passwords::create_new_application_password($id, ['name' => 'tests']);
    $secrets[$name] = "$name:$password";
}
echo json_encode($secrets);
